import os, json
X = json.loads(os.environ.get("X", "{}"))
