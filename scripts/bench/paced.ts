import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, text } from '../../test/support/rig/script';
import { runBare } from './bare';
import { medianGap } from './median';

const TURNS = 20;
const ANSWER_MS = 1500;
const COMMAND_MS = 200;
const FILES = ['one', 'two', 'three'];

/** What is added to a turn that mostly waits, as a real one does. Code that has been idle runs slower than in `turn`. */
export async function paced(rig: Rig): Promise<string> {
  const cwd = createBrokenRepository(rig.dir, []);
  for (const file of FILES) fs.writeFileSync(path.join(cwd, file), `export const name = '${file}';\n`.repeat(150));
  const askedAt: number[] = [];
  rig.model.play(
    async ({ round }) => {
      askedAt.push(performance.now());
      if (round === TURNS) return [text('Done.')];
      await sleep(ANSWER_MS);
      const reads = FILES.map((file) => call('Read', { file_path: file }));
      return [...reads, bash(`sleep ${COMMAND_MS / 1000}; echo ${round} >> log`)];
    },
    { isLean: true },
  );
  const { reason } = await (await rig.client.start({ prompt: 'Go on.', cwd, allowedTools: ['Bash'] })).result();
  if (reason !== 'completed') throw new Error(`The session ended in ${reason}.`);

  const waitMs = ANSWER_MS + COMMAND_MS;
  const { beganAt } = await runBare(rig, 'loop', 2 * TURNS, waitMs / 2);
  const bareMs = medianGap(beganAt.filter((_, at) => at % 2 === 0));
  return `${medianGap(askedAt) - waitMs} ms on top of ${waitMs} ms a turn; two bare activities add ${bareMs - waitMs} ms`;
}
