import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Checkpoints } from '../../src/platform/checkpoints/checkpoints';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';
import { medianOf, medianTurnMs } from './measure';

const FILES = 20_000;
const FOLDERS = 1000;
const FIRSTS = 3;
const TURNS = 31;
const EDITS_A_TURN = 3;
/** How long the model takes: no time, and still less than any real answer. */
const ANSWER_MS = [0, 300];

const fileAt = (at: number): string => `package-${at % 40}/module-${at % FOLDERS}/file-${at}.ts`;

/** Times snapshots of a repository: the first ever, a new session's first, and one after a few edits. Then what they add to a turn. */
export async function checkpoint(rig: Rig): Promise<string> {
  const { dir, env } = rig;
  const root = path.join(dir, 'repository');
  for (let at = 0; at < FILES; at += 1) {
    if (at < FOLDERS) fs.mkdirSync(path.dirname(path.join(root, fileAt(at))), { recursive: true });
    fs.writeFileSync(path.join(root, fileAt(at)), `export const value${at} = ${at};\n`.repeat(60));
  }
  execFileSync('sh', ['-c', 'git init --quiet && git add .'], { cwd: root, env });
  // A file written in the last second is read again, which is not the usual state of a whole repository.
  await sleep(1000);

  const take = (home: number, session: number): Promise<string> => {
    const folder = path.join(dir, `home-${home}`);
    return new Checkpoints({ home: folder, root, sessionFolder: path.join(folder, `${session}`), env }).take();
  };
  const first = await medianMs(FIRSTS, (home) => take(home, 0));
  const shared = await medianMs(FIRSTS, (home) => take(home, 1));
  const later = await medianMs(TURNS, (turn) => {
    for (let edit = 0; edit < EDITS_A_TURN; edit += 1) {
      fs.appendFileSync(path.join(root, fileAt(turn * EDITS_A_TURN + edit)), `// ${turn}\n`);
    }
    return take(0, 0);
  });
  const lines = [
    `on ${FILES} files, median ${later} ms; the first takes ${first} ms, and another session's ${shared} ms`,
  ];
  for (const answerMs of ANSWER_MS) {
    const [off, on] = [await turnMs(rig, root, answerMs, false), await turnMs(rig, root, answerMs, true)];
    lines.push(
      `  with answers that take ${answerMs} ms, a turn takes ${off} ms without checkpoints and ${on} ms with them`,
    );
  }
  return lines.join('\n');
}

/** The median time between two requests of a session in which each turn changes a few files. */
function turnMs(rig: Rig, cwd: string, answerMs: number, checkpoints: boolean): Promise<number> {
  rig.configure({ checkpoints });
  return medianTurnMs(rig, { cwd }, async ({ round }) => {
    await sleep(answerMs);
    const files = Array.from({ length: EDITS_A_TURN }, (_, edit) => fileAt(round * EDITS_A_TURN + edit));
    return round < TURNS ? [bash(`echo // ${round} | tee -a ${files.join(' ')}`)] : [text('Done.')];
  });
}

async function medianMs(runs: number, work: (run: number) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let run = 0; run < runs; run += 1) {
    const startedAt = performance.now();
    await work(run);
    times.push(performance.now() - startedAt);
  }
  return medianOf(times);
}
