// The tutorial's campaign, played by itself: it runs until a linter finds nothing, and its worker is killed on the way.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline/promises';
import { printedLink, runningServices } from '../src/cli/services/services';
import { openPlayground, type Playground, writeSampleJob } from '../src/cli/tutorial/playground';
import { messageOf } from '../src/core/errors';
import { LONGHAUL, Program, until } from '../test/support/rig/program';

const ID = 'demo';

async function demonstrate(playground: Playground): Promise<void> {
  console.log('The model in this demo is SCRIPTED. The server, the worker, the linter and git are real.\n');
  const { project: cwd, buildFolder, env } = playground;
  const runs = path.join(buildFolder, 'runs');
  await writeSampleJob(playground);
  const longhaul = (...args: string[]): Program => new Program(process.execPath, [LONGHAUL, ...args], { cwd, env });
  console.log(`$ node lint.js\n${lint(cwd).output}\n$ longhaul batch job.yaml`);
  const campaign = longhaul('batch', 'job.yaml', '--batch-id', ID);
  for (const stream of [campaign.child.stderr, campaign.child.stdout]) stream?.pipe(process.stdout, { end: false });

  await until('the slow command', () => fs.existsSync(runs) || campaign.child.exitCode !== null);
  const { workerPid } = (await runningServices(env)) ?? {};
  if (workerPid === undefined) throw new Error('The services did not start.');
  process.kill(workerPid, 'SIGKILL');
  console.log(`\n*** kill -9 ${workerPid}: the worker is dead, in the middle of an agent's command ***\n`);
  fs.writeFileSync(path.join(buildFolder, 'finish'), '');
  if ((await campaign.ended).code !== 0) throw new Error('The campaign did not reach zero.');

  const count = fs.readFileSync(runs, 'utf8').split('\n').length - 1;
  console.log(
    `\nWorker ${(await runningServices(env))?.workerPid} finished the campaign. Runs of that command: ${count}.`,
  );
  if (count !== 1) throw new Error('The command should have run exactly once.');
  execFileSync('git', ['merge', '--quiet', 'lint-clean'], { cwd, env });
  const { output, isClean } = lint(cwd);
  console.log(`With the branch merged, the linter says: ${output}`);
  if (!isClean) throw new Error('The branch should have no findings.');

  // Outside the folder that is cleaned up.
  const report = path.join(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-report-')), 'report.html');
  const written = await longhaul('report', ID, '--output', report).ended;
  if (written.code !== 0) throw new Error(written.stderr);
  console.log(`The history: ${await printedLink(ID, env)}\nThe report: ${report}`);

  if (!process.stdin.isTTY) return;
  const terminal = createInterface(process.stdin, process.stdout);
  await terminal.question('Press Enter to stop the server and clean up. The report stays. ').catch(() => undefined);
  terminal.close();
}

function lint(cwd: string): { output: string; isClean: boolean } {
  const { stdout, status } = spawnSync(process.execPath, ['lint.js'], { cwd, encoding: 'utf8' });
  return { output: stdout, isClean: status === 0 };
}

async function main(): Promise<void> {
  await using playground = await openPlayground(process.env, console.log);
  const interrupted = new Promise((resolve) => process.once('SIGINT', resolve));
  await Promise.race([demonstrate(playground), interrupted]);
}

main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  },
);
