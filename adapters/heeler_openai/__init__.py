"""OpenAI for Heeler: hooks for its two SDKs, and a reader of chat logs that needs neither."""
