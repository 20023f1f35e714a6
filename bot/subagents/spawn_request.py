"""What a spawn can ask for."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from bot.config.config import Config
from bot.core.arguments import Arguments
from bot.core.markdown import shorten
from bot.core.thinking import Thinking
from bot.subagents.targets import LONGEST_LABEL, check_task_name

LONGEST_TASK = 200_000
LONGEST_TIMEOUT = 365 * 24 * 3600
ACP_ARGUMENTS = ("runtime", "resumeSessionId", "streamTo")


class SpawnRequest(Arguments):
    ignored = ("lightContext",)
    parameter_aliases: ClassVar = {
        "label": ("description",),
        "agentId": ("agent",),
        "runTimeoutSeconds": ("timeoutSeconds",),
        "cwd": ("workdir", "workingDirectory"),
    }

    task: str = Field(max_length=LONGEST_TASK, description="Complete instructions: it sees nothing else.")
    label: str | None = Field(None, description="Short name for people.")
    task_name: Annotated[str, AfterValidator(check_task_name)] | None = Field(
        None, description="Handle for targeting, like review_docs."
    )
    agent_id: str | None = None
    model: str | None = None
    thinking: Thinking | None = None
    run_timeout_seconds: float | None = Field(None, ge=0, le=LONGEST_TIMEOUT)
    thread: bool = Field(False, description="Give it a Discord thread, where people can talk to it.")
    mode: Literal["run", "session"] | None = Field(None, description="run: the thread ends with the task.")
    context: Literal["isolated", "fork"] | None = Field(
        None, description="fork: it also gets this conversation."
    )
    cleanup: Literal["keep", "delete"] = Field("keep", description="delete: archive it once it is done.")
    tools: list[str] | None = Field(None, description="Limits it to these tools.")
    output_schema: dict[str, Any] | None = Field(None, description="JSON Schema for its result.")
    cwd: str | None = Field(None, description="Folder to work in.")
    worktree: bool = Field(False, description="Work in its own git worktree of cwd; a diff comes back.")
    sandbox: Literal["inherit", "require"] = Field("inherit", description="require: fail if unsandboxed.")
    runtime: Literal["subagent", "acp"] | None = Field(
        None, description="acp: agentId is an outside coding agent, such as claude or codex."
    )
    resume_session_id: str | None = Field(None, description="acp: go on with that session.")
    stream_to: str | None = Field(None, description='acp: "parent" posts its progress here.')

    def label_in(self, config: Config) -> str:
        return shorten(config.redact(self.label or self.task), LONGEST_LABEL)
