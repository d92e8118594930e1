// Preloaded into the workers by --without-journal. The journal then forgets a command whenever an attempt at it begins,
// so each retry is on its own, as under plain Temporal. It cannot simply be empty: a command's exit travels through it.
import fs from 'node:fs';
import path from 'node:path';
import { Commands } from '../../src/platform/commands/commands';

Commands.prototype.run = new Proxy(Reflect.get(Commands.prototype, 'run'), {
  apply(run, commands: { store: { journalFolder: string } }, args: Parameters<Commands['run']>): unknown {
    const [key] = args;
    for (const record of [`${key}.claim`, `${key}.exit.result`])
      fs.rmSync(path.join(commands.store.journalFolder, `${record}.json`), { force: true });
    return Reflect.apply(run, commands, args);
  },
});
