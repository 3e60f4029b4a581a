"""Names and words that LangChain and its users keep to, in a live run and in an export alike."""

from typing import Literal

SESSION_KEYS = ("thread_id", "session_id", "conversation_id")
QUESTION_KEYS = ("input", "question", "query")
ANSWER_KEYS = ("answer", "final_answer", "output", "response", "result", "generation", "parsed")
GAVE_UP = "Model call failed after "  # ModelRetryMiddleware words its failure as an answer
REJECTED = "User rejected the tool call"  # HumanInTheLoopMiddleware words a refusal as an error
NODE_TAG = "graph:step:"

# Exceptions that steer a run. They go by name, since LangGraph need not be installed.
CONTROL_FLOW: dict[str, Literal["ok", "paused", "incomplete"]] = {
    "GraphInterrupt": "paused",
    "NodeInterrupt": "paused",
    "ParentCommand": "ok",
    "GraphBubbleUp": "incomplete",
    "GeneratorExit": "incomplete",
}
