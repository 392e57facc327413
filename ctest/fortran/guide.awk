# Prints the Fortran blocks of a Markdown file. With part=program that is the one program. Otherwise it is the modules,
# and the other blocks as the procedures of a module `guide`.

/^```/ { is_inside = $0 == "```fortran"; unit = ""; next }
is_inside && unit == "" { unit = $1 ~ /^(program|module)$/ ? $1 : "procedure" }
is_inside { code[unit] = code[unit] $0 "\n" }

END {
    if (part == "program") print code["program"]
    else print code["module"] "module guide\nuse fmq\nimplicit none\ncontains\n" code["procedure"] "end module"
}
