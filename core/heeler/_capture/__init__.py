"""Recording a running agent.

`capture` opens a `recording`, installs the `hooks`, and follows the agent into `generators`,
`threads` and `processes`. Hooks and `manual` spans write through a `recorder`. A step that could
not be recorded becomes a gap in `missed_steps`. `keeping` decides how much of a run's text is
written. Through `standing_in`, hooks let cassettes and mocks replace models and tools.
"""
