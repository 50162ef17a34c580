"""Renders Markdown as it streams.

Output is only ever appended, except on the cursor's own row, where text that cannot be styled yet is shown as it
came. So nothing flickers or repeats however tall the answer is, and each character is handled a bounded number of
times.
"""
