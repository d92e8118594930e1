// A campaign over many findings: whether the worker's memory and the batch's history stay small.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';
import { diskMegabytes, play, runBatch, seconds, usageOf } from './measure';

const FOLDERS = 50;
const FILES_A_FOLDER = 20;
const FINDINGS_A_FILE = 50;
const SURVEY = String.raw`! grep -rn OLD src | sed 's/:OLD/:1: error: the old API is used for/' | grep .`;

export async function campaign(rig: Rig): Promise<string> {
  const cwd = path.join(rig.dir, 'project');
  const lines = Array.from({ length: FINDINGS_A_FILE }, (_, at) => `OLD 'call${at}'\n`).join('');
  for (let folder = 0; folder < FOLDERS; folder += 1) {
    fs.mkdirSync(path.join(cwd, `src/${folder}`), { recursive: true });
    for (let file = 0; file < FILES_A_FOLDER; file += 1)
      fs.writeFileSync(path.join(cwd, `src/${folder}/${file}.js`), lines);
  }
  const commit =
    'git init -q && git config user.name Bench && git config user.email bench@example.com && git add . && git commit -qm Start';
  execFileSync('sh', ['-c', commit], { cwd, env: rig.env });

  const megabytes: number[] = [];
  play(rig, ({ round, shown }) => {
    if (round > 0) return [text('Done.')];
    megabytes.push(Math.round(usageOf(rig.worker.child.pid).megabytes));
    return [bash(`sed -i s/OLD/new/ ${/«(.*?)»/.exec(shown)?.[1]}/*`)];
  });
  const startedAt = performance.now();
  const job = { prompt: 'Fix «{{item}}».', items: { survey: SURVEY, groupBy: 'folder' }, allowedTools: ['Bash'] };
  const batch = await runBatch(rig, cwd, job);
  const tookMs = performance.now() - startedAt;

  const { rounds = [] } = await batch.result();
  const { raw } = await rig.temporal.workflow.getHandle(batch.id).describe();
  const { historyLength, historySizeBytes } = raw.workflowExecutionInfo ?? {};
  const quarters = [1, 2, 3, 4].map((part) =>
    Math.max(...megabytes.slice(((part - 1) * FOLDERS) / 4, (part * FOLDERS) / 4)),
  );
  return [
    `${rounds[0]?.findings} findings in ${FOLDERS} items took ${seconds(tookMs)}.`,
    `The worker had at most ${quarters.join(', ')} MiB in each quarter.`,
    `The history has ${String(historyLength)} events in ${Math.round(Number(historySizeBytes) / 1024)} KiB,`,
    `and the store ${Math.round(await diskMegabytes(rig.home))} MiB.`,
  ].join(' ');
}
