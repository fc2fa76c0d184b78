"""A model that makes the calls it is told to, and workspaces that evaluate it."""

import json
import shutil
import socket

from swe_prime_assets.cli.demo import BENCHMARK
from swe_prime_tests.llm.server import Response, Server
from swe_prime_tests.workspaces import compute, write_settings

FIX = "sed -i 's|9 / 5$|9 / 5 + 32|; s| 100$| 60|' gauge.py"
FINISH = ("finish", {"message": "Done.", "task_completed": "true"})


def bash(command):
    return "execute_bash", {"command": command}


def reply(*calls, text=None):
    made = [
        {"id": f"call-{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": made or None}
    choice = {"index": 0, "finish_reason": "tool_calls" if made else "stop", "message": message}
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    return Response({"id": "1", "object": "chat.completion", "model": "model", "choices": [choice], "usage": usage})


def playing(*turns):
    """A script that gives each conversation these replies in order, and then finishes."""

    def script(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return turns[turn] if turn < len(turns) else reply(FINISH)

    return script


def results_seen(body):
    """What the tools have answered so far."""
    contents = (message["content"] for message in body["messages"] if message["role"] == "tool")
    return [text if isinstance(text, str) else text[0]["text"] for text in contents]


class ScriptedModel(Server):
    """Unless told otherwise, it mends the sample's tasks."""

    def __init__(self, port=0):
        super().__init__(playing(reply(bash("cat gauge.py")), reply(bash(FIX))))
        if port:
            self.socket.close()
            self.socket = socket.create_server(("127.0.0.1", port))
        self.card, self.key = {"id": "scripted"}, None

        class Handler(self.RequestHandlerClass):
            def do_GET(self):
                data = json.dumps({"data": [self.server.card]}).encode()
                self.send_response(200 if self.is_allowed() else 401)
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def do_POST(self):
                return super().do_POST() if self.is_allowed() else self.send_error(401)

            def is_allowed(self):
                return not self.server.key or self.headers["authorization"] == f"Bearer {self.server.key}"

        self.RequestHandlerClass = Handler


def workspace_for(root, url=None, tasks=("gauge-1", "gauge-2"), **evaluation):
    """Its experiment evaluates a base model on the benchmark `tiny`, in `root/tiny`."""
    for task in tasks:
        shutil.copytree(BENCHMARK / task, root / "tiny" / task)
    (root / "model").mkdir()
    (root / "model" / "config.json").write_text("{}")
    settings = {"benchmarks": ["tiny"], "model": "base", "agent": "light", "sandbox": "bubblewrap-system"}
    settings |= {"endpoint": url, "served_name": "scripted"} | evaluation
    experiment = {"model": {"name": "model"}, "evaluation": settings}
    return write_settings(root, experiment, benchmarks={"tiny": {"tasks": "tiny"}})


def evaluated(workspace):
    """The output, and its rows by task."""
    output = compute(workspace, "eval_results")
    return output, {row["instance_id"]: row for row in output.read().to_dicts()}


def outcomes(workspace):
    return {task: row["outcome"] for task, row in evaluated(workspace)[1].items()}
