# An MCP server that answers each call with the end of its token.
while read -r line; do
    id=$(printf %s "$line" | sed 's/.*"id":\("[^"]*"\).*/\1/')
    printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"%s"}]}}\n' "$id" "${TOKEN##*-}"
done
