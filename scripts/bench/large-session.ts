import fs from 'node:fs';
import path from 'node:path';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';
import { createLargeRepository, fileAt, type ObjectLayout } from './large-repository';
import { medianGap } from './median';
import { diskMegabytes, familyCpuMs, seconds, usageOf } from './measure';

const TURNS = 6;
const SESSIONS = ['the first session ever', 'a later session'];

type Sample = Record<'ms' | 'cpuMs' | 'megabytes', number>;

/** From the start of a session to the request that follows its first command, which waits for the first checkpoint. */
export function largeSession(files: number, layout: ObjectLayout): (rig: Rig) => Promise<string> {
  return async (rig) => {
    const cwd = await createLargeRepository(rig.dir, files, layout);
    const lines = [`${files} files, with ${layout} objects`];
    for (const name of SESSIONS) lines.push(`  ${name}: ${await session(rig, cwd)}`);
    const store = await diskMegabytes(path.join(rig.home, 'checkpoints'));
    return [...lines, `  the checkpoints take ${store.toFixed(0)} MB`].join('\n');
  };
}

async function session(rig: Rig, cwd: string): Promise<string> {
  const { pid } = rig.worker.child;
  const sample = (): Sample => ({ ms: performance.now(), cpuMs: familyCpuMs(pid), megabytes: usageOf(pid).megabytes });
  const requests: Sample[] = [];
  rig.model.play(
    ({ round }) => {
      requests.push(sample());
      return [round < TURNS ? bash(`echo // changed >> ${fileAt(round)}`) : text('Done.')];
    },
    { isLean: true },
  );
  const start = sample();
  const { reason } = await (await rig.client.start({ prompt: 'Edit.', cwd, allowedTools: ['Bash'] })).result();
  const [first, second] = requests;
  if (reason !== 'completed' || !first || !second) throw new Error(`The session ended in ${reason}.`);
  expectCheckpoints(rig.home);
  return [
    `the first turn ends after ${seconds(second.ms - start.ms)} (CPU ${seconds(second.cpuMs - start.cpuMs)})`,
    `the first request leaves after ${seconds(first.ms - start.ms)}`,
    `a later turn takes ${medianGap(requests.slice(1).map(({ ms }) => ms))} ms`,
    `the worker grows from ${start.megabytes.toFixed(0)} to ${Math.max(...requests.map(({ megabytes }) => megabytes)).toFixed(0)} MB`,
  ].join('; ');
}

/** A session that goes on without checkpoints would be quick for the wrong reason. */
function expectCheckpoints(home: string): void {
  const sessions = path.join(home, 'sessions');
  for (const name of fs.readdirSync(sessions)) {
    const events = fs.readFileSync(path.join(sessions, name, 'events.jsonl'), 'utf8');
    const [complaint] = /(Checkpoints are unavailable|No checkpoint was taken)[^"]*/.exec(events) ?? [];
    if (complaint) throw new Error(complaint);
  }
}
