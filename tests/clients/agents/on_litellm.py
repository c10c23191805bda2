import json
import sys

import litellm

schema = {"type": "object", "properties": {"id": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "find_order", "parameters": schema}}]
messages = [{"role": "user", "content": "Where is order 7?"}]
while True:
    reply = litellm.completion(sys.argv[1], messages, tools=tools, stream="stream" in sys.argv)
    if "stream" in sys.argv:
        reply = litellm.stream_chunk_builder(list(reply))
    if not (message := reply.choices[0].message).tool_calls:
        break
    results = [{"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in message.tool_calls]
    messages += [message, *results]
print(json.dumps({"text": message.content, "tokens": reply.usage.completion_tokens}))
