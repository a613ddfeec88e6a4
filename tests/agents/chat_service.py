"""A chat service that keeps its sessions in cookies and writes what it is told into a folder.

A message names how it answers: in a stream, with an error, or not at all.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/sessions":
            self.answer('{"id": "a/b?", "number": 7}', cookie=f"who={body['email']}; Secure; Path=/")
        elif self.path == "/sessions/a%2Fb%3F/messages":
            self.take_turn(body)
        else:
            self.answer("no such route", status=404)

    def take_turn(self, body):
        heard = {**body, "cookie": self.headers["cookie"], "header": self.headers["x-session"]}
        folder = Path(os.environ["TRIAL_DIR"])
        (folder / f"{len(list(folder.iterdir())) + 1}.json").write_text(json.dumps(heard))
        parts = [json.dumps({"reply": part}) for part in ("It is ", "done.")]
        match body["text"]:
            case "events":
                events = ['{"usage": 1}', *parts, "[DONE]"]
                self.answer("".join(f"id: 1\r\ndata: {each}\r\n\r\n" for each in events), "text/event-stream")
            case "lines":
                self.answer("\n".join(parts), "application/x-ndjson")
            case "fail":
                print("KeyError: 'order'", file=sys.stderr, flush=True)
                self.answer("Internal Server Error", status=500)
            case "drop":
                self.close_connection = True
            case "exit":
                print("MemoryError", file=sys.stderr, flush=True)
                os._exit(3)
            case "elsewhere":
                self.answer('{"answer": "It is done."}')
            case "ask":
                self.ask_the_model()
            case _:
                self.answer('{"reply": "It is done."}')

    def ask_the_model(self):
        asked = json.dumps({"model": "m", "messages": [{"role": "user", "content": "ask"}]}).encode()
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        try:
            reply = json.load(urlopen(Request(url, asked, {"content-type": "application/json"})))
            self.answer(json.dumps({"reply": reply["choices"][0]["message"]["content"]}))
        except HTTPError:
            self.answer("Internal Server Error", status=500)

    def answer(self, text, kind="application/json", status=200, cookie=None):
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(text), "set-cookie": cookie}.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
