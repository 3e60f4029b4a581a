"""The watchdog: finding what is wrong with the stored runs, and telling someone once.

One pass of ``heeler watch`` goes through these modules in order:

- ``reading`` and ``scoring`` get each action's recent calls, and a suite's verdicts on new runs.
- ``checks`` says which of those look wrong, and ``judging`` opens or closes ``incidents`` for them.
  ``inspection`` runs these steps.
- ``alerts`` delivers each change of an incident to each destination.
"""
