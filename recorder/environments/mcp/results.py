"""What an MCP result means as a tool's answer, and as state."""

from mcp import types

from recorder.environments.system.server_source import Blocks
from recorder.state.codec import Json, check, parse, to_text


def text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return to_text(result.structured_content)
    return "\n".join(map(_block_text, result.content))


def data_of(result: types.CallToolResult) -> Json:
    """Raises ValueError if it holds no JSON."""
    structured = result.structured_content
    if structured is None:
        return Blocks(parse(_block_text(block)) for block in result.content)
    check(structured)
    if not _is_wrapped(result):
        return structured
    value = structured["result"]
    return parse(value) if isinstance(value, str) else value


def _is_wrapped(result: types.CallToolResult) -> bool:
    """The Python SDK puts what is not an object under `result`, though not in the text beside it."""
    structured = result.structured_content
    if not isinstance(structured, dict) or list(structured) != ["result"]:
        return False
    if not result.content:
        return structured["result"] in ([], None)
    try:
        return bool(parse(text_of(result)) != structured)
    except ValueError:
        return True


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        return resource.text if isinstance(resource, types.TextResourceContents) else f"[{resource.uri}]"
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}: {block.uri}]"
    return f"[{block.mime_type}, not shown]"
