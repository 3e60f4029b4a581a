"""Recording a running agent: captures, the recorder that hooks write to, and manual spans."""
