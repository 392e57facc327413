# Prints the C blocks of a Markdown file.
/^```c$/,/^```$/{
    /^```/!p
}
