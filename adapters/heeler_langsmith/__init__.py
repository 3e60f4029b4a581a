"""Code marked with LangSmith's @traceable."""
