// Preloaded into the workers by --without-journal. The journal then forgets a command whenever an attempt at it begins,
// so each retry is on its own, as under plain Temporal. It cannot simply be empty: a command's exit travels through it.
import fs from 'node:fs';
import path from 'node:path';
import type { SessionStore } from '../../src/agent/state/session-store';
import { exitKey } from '../../src/platform/commands/command-job';
import { Commands } from '../../src/platform/commands/commands';

Commands.prototype.run = new Proxy(Reflect.get(Commands.prototype, 'run'), {
  apply(run, commands: { store: SessionStore }, args: Parameters<Commands['run']>): unknown {
    const [key] = args;
    for (const record of [`${key}.claim`, `${exitKey(key)}.result`])
      fs.rmSync(path.join(commands.store.journalFolder, `${record}.json`), { force: true });
    return Reflect.apply(run, commands, args);
  },
});
