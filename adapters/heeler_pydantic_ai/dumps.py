"""Reading Pydantic AI's messages as JSON, for a format that records them, such as MLflow's."""

from heeler_pydantic_ai._messages import read_prompt, read_response, tools_offered

__all__ = ["read_prompt", "read_response", "tools_offered"]
