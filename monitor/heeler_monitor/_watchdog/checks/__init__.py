"""What counts as wrong, and as over. These are pure functions of the calls.

A threshold alone would alert on every unlucky hour. So most checks also ask, with the tests in
``chance``, whether luck could explain what they see, given the action's own history.
"""
