openapi: 3.0.3
info: {title: Blog, version: "1"}
paths:
  /api/posts:
    get:
      operationId: list_posts
      summary: Lists posts, two at a time.
      parameters:
        - {name: start, in: query, description: How many posts to skip., schema: {type: integer}}
      responses:
        200: {description: A page of posts.}
  /api/posts/{id}:
    patch:
      operationId: update_post
      summary: Changes the given fields of a post.
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Post"}
      responses:
        200: {description: The post.}
  /api/reset:
    post:
      operationId: reset
      responses:
        204: {description: The posts are as they began.}
components:
  schemas:
    Post:
      type: object
      properties:
        slug: {type: string, readOnly: true}
        title: {type: string}
        status: {type: string, enum: [draft, published]}
        category: {type: string, nullable: true}
