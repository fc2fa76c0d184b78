"""The tools that we know, whichever scaffold offers them, and what a call of each does."""

import re
import shlex
from typing import Any

from swe_prime_assets.core.records import Action

_BY_ACTION: dict[Action, str] = {
    "shell": "bash Bash execute_bash terminal shell shell_command exec_command bash_command run_shell_command",
    "python": "python execute_ipython_cell",
    "view": "read_file Read NotebookRead LS list_dir list_directory open goto scroll_up scroll_down filemap",
    "search": "grep Grep glob Glob search search_dir search_file find_file",
    "write": "write_file Write create",
    "edit": "edit_file Edit MultiEdit NotebookEdit edit insert append apply_patch",
    "submit": "submit finish mark_task_complete",
    "other": "think task_tracker browser web_read fetch request_condensation delegate TodoWrite TodoRead Task Agent "
    "TaskOutput TaskStop TaskCreate TaskUpdate TaskList TaskGet BashOutput KillShell KillBash WebFetch WebSearch "
    "EnterPlanMode ExitPlanMode AskUserQuestion Skill SlashCommand ToolSearch update_plan write_stdin set_cursors",
}
_ACTIONS = {tool: action for action, tools in _BY_ACTION.items() for tool in tools.split()}

_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool", "file_editor")
"""Anthropic's editor tool and its copies, whose argument `command` says what to do."""
_EDITOR_ACTIONS: dict[str, Action] = {
    "view": "view",
    "create": "write",
    "str_replace": "edit",
    "insert": "edit",
    "undo_edit": "edit",
}

_PATHS = ("path", "file_path", "filename", "file", "notebook_path", "dir", "dir_path", "directory")
_TEXTS: dict[Action, tuple[str, ...]] = {
    "shell": ("command", "cmd", "keystrokes"),
    "python": ("code",),
    "search": ("pattern", "search_term", "file_name", "query"),
    "write": ("file_text", "content", "text"),
    "edit": ("new_str", "new_string", "insert_text", "replace", "replacement_text", "new_source", "content", "text"),
}


def meaning(tool: str, arguments: Any) -> tuple[Action, str, str]:
    """The action of a call, its path and its text."""
    if not isinstance(arguments, dict):
        return "invalid", "", ""
    if tool in _EDITORS:
        action = _EDITOR_ACTIONS.get(str(arguments.get("command")), "invalid")
    else:
        action = _ACTIONS.get(tool) or ("other" if tool.startswith("browser_") else "unknown")
    if action == "shell":
        return _shell(arguments)
    if action == "view":
        return action, _first(arguments, _PATHS), ""
    if action not in _TEXTS:
        return action, "", ""
    if tool == "apply_patch":
        return _patch(_first(arguments, ("patch", "input")))
    path, text = _first(arguments, _PATHS), _first(arguments, _TEXTS[action])
    if not text and isinstance(edits := arguments.get("edits"), list):
        text = "\n".join(_first(edit, _TEXTS["edit"]) for edit in edits if isinstance(edit, dict))
    # A user's tool can be said to work like these, and yet give its file a name that we do not know.
    return "unknown" if not path and tool in ("write_file", "edit_file") else action, path, text


def _shell(arguments: dict[str, Any]) -> tuple[Action, str, str]:
    command = arguments.get("command")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    elif not isinstance(command, str):
        command = _first(arguments, _TEXTS["shell"])
        if arguments and arguments.keys().isdisjoint((*_TEXTS["shell"], "restart", "reset")):
            return "unknown", "", ""
    is_keys = arguments.get("is_input") in (True, "true", "True") or command in ("", "C-c", "C-d", "C-z", "ctrl+c")
    return "other" if is_keys else "shell", "", command


def _patch(patch: str) -> tuple[Action, str, str]:
    """A patch in OpenAI's notation. A call has one path, so a changed file goes before a new one."""
    added = "\n".join(line[1:] for line in patch.splitlines() if line.startswith("+"))
    if changed := re.search(r"^\*\*\* (?:Update|Delete) File: (.+)", patch, re.M):
        return "edit", changed[1].strip(), added
    created = re.search(r"^\*\*\* Add File: (.+)", patch, re.M)
    return ("write", created[1].strip(), added) if created else ("unknown", "", "")


def _first(arguments: dict[str, Any], names: tuple[str, ...]) -> str:
    for name in names:
        if isinstance(value := arguments.get(name), str):
            return value
    return ""
