"""An MCP server whose one tool gives back the images that it is sent."""

import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    images = [
        {"type": "image", "mimeType": "image/jpeg", "data": data}
        for data in params.get("arguments", {}).get("images", [])
    ]
    results = {
        "initialize": {
            "protocolVersion": params.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "camera", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "shoot", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "Taken."}, *images]},
    }
    if "id" in request:
        result = results.get(request["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
