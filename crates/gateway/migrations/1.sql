-- What an MCP client holds between requests: a session, or the right to continue one call.
CREATE TABLE mcp_handles (
    -- Covers the handle, its holder and its purpose, so that nobody else can find the row.
    hash TEXT PRIMARY KEY,
    -- A hash of the kind, the resource, the client and the subject.
    holder TEXT NOT NULL,
    content TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX mcp_handles_by_holder ON mcp_handles (holder, expires_at);
CREATE INDEX mcp_handles_by_expiry ON mcp_handles (expires_at);
