//! Translates the header that cbindgen writes into Rust. bindgen would make each `pip install` need libclang.

use std::fmt::Write;

#[derive(Default)]
pub struct Declarations {
    pub source: String,
    pub functions: Vec<String>,
}

impl Declarations {
    pub fn of(header: &str) -> Self {
        let (mut all, mut statement) = (Self::default(), String::new());
        for line in header.lines().map(str::trim) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["#define", name, value] => {
                    // Timeouts and results are signed.
                    let kind = if value.starts_with('-') || name == "FMQ_DONE" { "c_int" } else { "u32" };
                    all.add(format_args!("pub const {name}: {kind} = {value};"));
                }
                _ if line.starts_with(['#', '/']) || line.contains(r#"extern "C""#) => {}
                _ => statement = format!("{statement} {line}"),
            }
            if statement.ends_with(';') && statement.contains('{') == statement.contains('}') {
                all.add_statement(std::mem::take(&mut statement).trim().trim_end_matches(';'));
            }
        }
        all
    }

    fn add(&mut self, item: std::fmt::Arguments<'_>) {
        writeln!(self.source, "{item}").expect("a string takes any text");
    }

    fn add_statement(&mut self, statement: &str) {
        let (_, name) = split_name(statement);
        if statement.starts_with("typedef enum") {
            self.add(format_args!("pub type {name} = c_int;"));
            for (member, value) in between(statement, '{', '}').split(',').filter_map(|it| it.split_once('=')) {
                self.add(format_args!("pub const {member}: {name} = {value};"));
            }
        } else if statement.starts_with("typedef struct") && statement.contains('{') {
            let fields = list(between(statement, '{', '}'), ';', "pub ");
            self.add(format_args!("#[repr(C)] pub struct {name} {{ {fields} }}"));
        } else if statement.starts_with("typedef struct") {
            self.add(format_args!("#[repr(C)] pub struct {name}([u8; 0]);"));
        } else if let Some((result, rest)) = statement.strip_prefix("typedef").and_then(|it| it.split_once("(*")) {
            let (name, parameters) = rest.split_once(')').expect("a callback has a name");
            self.add(format_args!(
                "pub type {name} = Option<unsafe extern \"C\" fn{}>;",
                signature(result, parameters)
            ));
        } else {
            let (result, name) = split_name(statement.split_once('(').expect("all else is a function").0);
            self.add(format_args!("unsafe extern \"C\" {{ pub fn {name}{}; }}", signature(result, statement)));
            self.functions.push(name.into());
        }
    }
}

fn between(text: &str, open: char, close: char) -> &str {
    text.split([open, close]).nth(1).expect("the brackets are there")
}

/// The type and the name in `const char *text`.
fn split_name(declaration: &str) -> (&str, &str) {
    declaration.split_at(declaration.rfind([' ', '*']).map_or(0, |at| at + 1))
}

fn signature(result: &str, with_parameters: &str) -> String {
    let arrow = if result.trim() == "void" { String::new() } else { format!(" -> {}", rust_type(result)) };
    format!("({}){arrow}", list(between(with_parameters, '(', ')'), ',', ""))
}

fn list(declarations: &str, separator: char, prefix: &str) -> String {
    let named = declarations.split(separator).map(|it| split_name(it.trim())).filter(|(kind, _)| !kind.is_empty());
    named.map(|(kind, name)| format!("{prefix}r#{name}: {}", rust_type(kind))).collect::<Vec<_>>().join(", ")
}

fn rust_type(c_type: &str) -> String {
    let levels: Vec<_> = c_type.split('*').collect();
    let base = match levels[0].split_whitespace().last().expect("a type has a name") {
        name @ ("void" | "char" | "int") => format!("std::ffi::c_{name}"),
        "double" => "f64".into(),
        "size_t" => "usize".into(),
        name if name.ends_with("_t") => name.replace("uint", "u").replace("int", "i").replace("_t", ""),
        name => name.into(),
    };
    levels[..levels.len() - 1].iter().fold(base, |pointee, level| {
        let is_const = level.split_whitespace().any(|word| word == "const");
        format!("*{} {pointee}", if is_const { "const" } else { "mut" })
    })
}
