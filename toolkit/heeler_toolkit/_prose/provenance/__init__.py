"""Where the values in a run came from, and the check that arguments were not made up.

``origins`` answers that question for the whole toolkit. It takes what the agent was given from
``sources``, and looks a value up in an ``index`` of them, in each of its ``forms``.
"""
