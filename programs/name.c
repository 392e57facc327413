// The one thing in which the programs differ: "sink" for fairmq-sink.

const char program_name[] = PROGRAM;
