import fs from 'node:fs';
import path from 'node:path';
import { hourWritesIn, type Usage } from '../../src/core/spend';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, type Step, text } from '../../test/support/rig/script';
import { SimulatedCache } from '../../test/support/rig/simulated-cache';
import { runSession } from './measure';

const FILES = 200;
const LINES = { least: 40, most: 300 };
/** A need is for the file that was first read this many files ago, on average. */
const MEAN_REACH = 12;
const FILES_A_CHANGE = 8;
/** A job comes back to a few central files throughout. */
const CENTRAL_FILES = 3;

/**
 * What a long job costs at the default settings, and how many files it must read again since they have left its context.
 * Either figure alone is easily made to look good.
 */
export async function longJob(rig: Rig): Promise<string> {
  const cwd = path.join(rig.dir, 'repository');
  const random = seeded(1);
  fs.mkdirSync(cwd);
  for (let file = 0; file < FILES; file += 1) {
    const length = LINES.least + Math.floor(random() * (LINES.most - LINES.least));
    const lines = Array.from({ length }, (_, line) => `export const value_${file}_${line} = compute(${line});\n`);
    fs.writeFileSync(path.join(cwd, nameOf(file)), `// revision 0\n${lines.join('')}`);
  }

  let [shown, readAgain, summaries] = ['', 0, 0];
  const read = (file: number): Step[] => [
    text(`Looking at module ${file}.`),
    call('Read', { file_path: nameOf(file) }),
  ];
  function* need(file: number): Generator<Step[], undefined> {
    if (file < 0 || shown.includes(`value_${file}_0 `)) return;
    readAgain += 1;
    yield read(file);
  }
  function* answers(): Generator<Step[], undefined> {
    for (let file = 0; file < FILES; file += 1) {
      yield read(file);
      yield* need(file - Math.floor(-MEAN_REACH * Math.log(random())));
      if ((file + 1) % FILES_A_CHANGE !== 0) continue;
      const change = Math.floor(file / FILES_A_CHANGE);
      const [central, revision] = [change % CENTRAL_FILES, Math.floor(change / CENTRAL_FILES)];
      yield* need(central);
      const [old_string, new_string] = [`// revision ${revision}`, `// revision ${revision + 1}`];
      yield [
        call('Edit', { file_path: nameOf(central), old_string, new_string }),
        bash(`seq -f 'ok %g - change ${change} keeps the old behaviour' 60`),
      ];
    }
  }

  const script = answers();
  rig.configure({ checkpoints: false });
  rig.model.play(
    (asked) => {
      if (asked.purpose !== 'turn') {
        summaries += 1;
        return [text(`<summary>${'Some modules were read. '.repeat(150)}</summary>`)];
      }
      shown = asked.shown;
      return script.next().value ?? [text('Done.')];
    },
    { isLean: true, countInput: new SimulatedCache().countInput },
  );
  const input = { cwd, allowedTools: ['Bash', 'Edit'], sandbox: false, maxBudgetUsd: 'none' as const };
  const { turns, usage, transitions } = await runSession(rig, input);
  const cost = `${(billedInput(usage) / 1e6).toFixed(2)} M billed input tokens`;
  return `${cost}, ${readAgain} files read again; ${turns} turns, ${transitions.compacted ?? 0} compactions, ${summaries} summaries`;
}

/** In units of one uncached token, for a model whose cache reads cost a tenth of that, the most that any does. */
export function billedInput(usage: Usage): number {
  const { input_tokens, cache_creation_input_tokens, cache_read_input_tokens } = usage;
  return input_tokens + 1.25 * cache_creation_input_tokens + 0.75 * hourWritesIn(usage) + 0.1 * cache_read_input_tokens;
}

function nameOf(file: number): string {
  return `module-${file}.ts`;
}

/** Park and Miller's generator, so that every run plays the same job. */
function seeded(seed: number): () => number {
  let state = seed;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}
