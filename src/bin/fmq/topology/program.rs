//! Finding the program of a command, as `fmq check` does beforehand and each host does when it starts it.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use fmq::error::{Result, bail};
use rustix::fs::{Access, access};

use super::{Mistakes, Plan};

/// A path counts from `folder`, and a bare name is looked for in the PATH that `environment` leaves.
pub fn find(program: &str, folder: &Path, environment: &[(String, String)]) -> Result<PathBuf> {
    let can_run = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let beside_file = folder.join(program);
    if program.contains('/') {
        return match beside_file.components().collect::<PathBuf>() {
            path if can_run(&path) => Ok(path),
            path if path.is_file() => bail!(Config, "{path:?} may not be run; allow it with chmod +x"),
            path => bail!(Config, "there is no program {path:?}; a relative path counts from the topology's folder"),
        };
    }
    // libfmq's own programs come first, since the PATH may have FairMQ's.
    let is_ours = program == "fmq" || program.starts_with("fairmq-");
    let own_folder = env::current_exe().ok().filter(|_| is_ours).and_then(|own| Some(own.parent()?.to_owned()));
    let given = environment.iter().find(|(name, _)| name == "PATH").map(|(_, list)| list.into());
    let list = given.or_else(|| env::var_os("PATH")).unwrap_or_default();
    let mut candidates = own_folder.into_iter().chain(env::split_paths(&list)).map(|it| folder.join(it).join(program));
    match candidates.find(|path| can_run(path)) {
        Some(path) => Ok(path),
        None if beside_file.is_file() => bail!(Config, "{program:?} is not in the PATH; write \"./{program}\""),
        None if program.contains(' ') => bail!(Config, "there is no program {program:?}; give each word on its own"),
        None => bail!(Config, "there is no program {program:?} in the PATH; install it, or give its path"),
    }
}

/// Notes each device that could not start on this host.
pub fn check_all(plan: &Plan, mistakes: &mut Mistakes) {
    for (device, group) in plan.topology.devices.iter().zip(&plan.groups) {
        let mut instances = plan.instances[group.clone()].iter().filter(|_| !device.is_external);
        let mut seen = HashSet::new();
        let found = instances.try_for_each(|instance| {
            let Some(program) = device.command.first().map(|it| it.expand(&plan.values(instance))) else {
                return Ok(());
            };
            match seen.insert(program.clone()) {
                true => find(&program, &plan.topology.folder, &plan.environment(instance)).map(drop),
                false => Ok(()),
            }
        });
        mistakes.keep(device.command_line, found);
    }
}
