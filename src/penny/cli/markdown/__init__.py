"""Renders Markdown as it streams, so that what a person copies from the screen is what the model wrote.

A mark is hidden only when it is markup beyond doubt. Backticks, backslashes and the marks that start a line of a list
or quote also belong to commands, diffs and YAML, so they stay. Long lines are left to the terminal to wrap, which
keeps each one line when it is copied.

Output is only ever appended, except on the cursor's own row, where text that cannot be styled yet is shown as it
came. So nothing flickers or repeats however tall the answer is, and each character is handled a bounded number of
times.
"""
