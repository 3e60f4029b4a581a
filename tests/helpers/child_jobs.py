"""Jobs for child processes, which must be able to import them."""

import heeler


def use(name):
    with heeler.span(name, kind="tool") as step:
        step.set_input({})
        step.set_output("ok")


def compute(text):
    return text.upper()


def serve(jobs):
    while (job := jobs.get()) is not None:
        if isinstance(job, str):
            use(job)
        jobs.task_done()
