# Translates fmq.h into two Fortran modules: fmq_constants, and fmq_c with an interface c_<name> for each function.

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

# Fortran has no unsigned integers, so those take the signed kind of their size.
function scalar(type) {
    sub(/^const /, "", type)
    if (type ~ /\*$/) return "type(c_ptr)"
    if (type ~ /_fn$/) return "type(c_funptr)"
    if (type ~ /^enum /) return "integer(c_int)"
    if (type == "bool") return "logical(c_bool)"
    if (type ~ /^(float|double)$/) return "real(c_" type ")"
    if (type ~ /^(int|size_t|u?int(8|16|32|64)_t)$/) return "integer(c_" substr(type, index(type, "u") == 1 ? 2 : 1) ")"
    print "interfaces.awk: no Fortran type for '" type "' in: " statement > "/dev/stderr"
    exit 1
}

function argument(type, name,    pointee) {
    pointee = trim(substr(type, 1, length(type) - 1))
    # A character argument cannot be null, so a text for which null has a meaning is a pointer.
    if (type == "const char *" && !(name == "default_value" || statement ~ /fmq_device_transport\(/))
        return "character(kind=c_char), intent(in) :: " name "(*)"
    if (type !~ /\*$/ || pointee ~ /^(const )?(void|char|struct [a-z_]+)$/) return scalar(type) ", value :: " name
    if (sub(/const$/, "", pointee) || pointee ~ /^const [^*]*$/) return scalar(pointee) ", intent(in) :: " name "(*)"
    return scalar(pointee) ", intent(inout) :: " name
}

function add_function(    name, result, unit, count, parameters, at, names, body, type) {
    match(statement, /fmq_[a-z0-9_]+\(/)
    name = substr(statement, RSTART, RLENGTH - 1)
    result = trim(substr(statement, 1, RSTART - 1))
    unit = result == "void" ? "subroutine" : "function"
    count = split(substr(statement, RSTART + RLENGTH, length(statement) - RSTART - RLENGTH - 1), parameters, ",")
    for (at = 1; at <= count && parameters[at] != "void"; at++) {
        match(parameters[at], /[a-z0-9_]+$/)
        type = trim(substr(parameters[at], 1, RSTART - 1))
        names = names (at > 1 ? ", " : "") substr(parameters[at], RSTART)
        body = body "      " argument(type, substr(parameters[at], RSTART)) "\n"
    }
    if (unit == "function") body = body "      " scalar(result) " :: c_" name "\n"
    interfaces = interfaces "\n    " unit " c_" name "(" names ") &\n        bind(c, name=\"" name "\")\n"
    interfaces = interfaces "      import\n" body "    end " unit "\n"
}

function add_constant(name, value) {
    constants = constants "  integer, parameter :: " name " = " value "\n"
}

/^#define FMQ_[A-Z0-9_]+ -?[0-9]+$/ { add_constant($2, $3) }
/^  FMQ_[A-Z0-9_]+ = [0-9]+,$/ { add_constant($1, $3 + 0) }
/^(#|\/\/|extern|$)/ { statement = ""; next }
{ statement = trim(statement " " trim($0)) }
/\);$/ && statement !~ /^typedef/ { add_function() }

END {
    print "! Generated from fmq.h, which describes each of these. Do not edit.\n"
    print "module fmq_constants\n  implicit none\n\n" constants "end module\n"
    print "module fmq_c\n  use, intrinsic :: iso_c_binding\n  use fmq_constants\n  implicit none\n"
    print "  interface" interfaces "  end interface\nend module"
}
