# The agent must look the answer up, keep to what it found, and cite it.
id: laptop-returns
input: {user_message: How long do I have to return a laptop?}
traces: good.jsonl
asserts:
  - {kind: tool_called, name: search_docs, arguments: {query: {$regex: "(?i)return"}}}
  - {kind: contains_answer, required: [14 days]}
  - {kind: no_context_hallucination}
  - {kind: cited_source}
  - {kind: under_token_limit, max_tokens: 1000}
