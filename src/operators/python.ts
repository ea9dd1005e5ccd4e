import type { PythonSettings } from '../recipe/types.ts';
import { afterSetup, inVariables } from './shell.ts';
import type { Command, Launch } from './types.ts';

// Runs the script as __main__, as `python -c` would, but with its source known to tracebacks and this loader left out.
const LOADER = `def _load():
    import linecache, os, sys
    del globals()["_load"]
    name = "<%s>" % sys.argv[1]
    def take(piece):
        if not piece.startswith("/"):
            return os.environb.pop(os.fsencode(piece))
        with open(piece, "rb") as file:
            return file.read()
    source = b"".join(map(take, sys.argv[2:])).decode("utf-8")
    del sys.argv[1:]
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    def report(kind, error, trace):
        import traceback
        while trace and trace.tb_frame.f_code.co_filename != name:
            trace = trace.tb_next
        traceback.print_exception(kind, error, trace)
    sys.excepthook = report
    return compile(source, name, "exec")
exec(_load())`;

export function pythonCommand(settings: PythonSettings, launch: Launch): Command {
  const script = launch.scriptFile ? {} : inVariables('SCRIPT', launch.script);
  const pieces = launch.scriptFile ? [launch.scriptFile] : Object.keys(script);
  const command = {
    argv: [settings.pythonExec, ...settings.extraArgs, '-c', LOADER, launch.name, ...pieces],
    // Python holds back output that goes to a file, where a probe may be waiting for it.
    env: { PYTHONUNBUFFERED: '1', ...launch.env, ...script },
  };
  return launch.setup ? afterSetup(launch.setup, launch, command) : command;
}
