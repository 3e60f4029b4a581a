"""Reading what LlamaIndex's objects write as JSON. Nothing here needs the framework."""
