CREATE TABLE orders (
    id       integer PRIMARY KEY,
    customer text NOT NULL,
    status   text NOT NULL CHECK (status IN ('paid', 'shipped', 'cancelled')),
    total    numeric(10, 2) NOT NULL
);
CREATE TABLE reservations (
    order_id integer REFERENCES orders ON DELETE CASCADE,
    sku      text,
    quantity integer NOT NULL,
    PRIMARY KEY (order_id, sku)
);
CREATE TABLE refunds (
    order_id integer PRIMARY KEY REFERENCES orders,
    amount   numeric(10, 2) NOT NULL
);

INSERT INTO orders VALUES (1, 'C-1', 'paid', 59.90), (2, 'C-2', 'paid', 12.50);
INSERT INTO reservations VALUES (1, 'kettle', 1), (2, 'mug', 2);
