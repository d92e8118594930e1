// A small campaign runs until a linter finds nothing, and its worker is killed on the way. Only the model is scripted.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline/promises';
import { down, printedLink, runningServices } from '../src/cli/services/services';
import { findTemporalCli } from '../src/cli/services/temporal-cli';
import type { Environment } from '../src/core/environment';
import { messageOf } from '../src/core/errors';
import { workingPrograms } from '../src/platform/sandbox/probe';
import { LONGHAUL, Program, until } from '../test/support/rig/program';
import { sealedEnvironment } from '../test/support/rig/rig';
import { ScriptedModel } from '../test/support/rig/scripted-model';
import { createProject, JOB, scriptFor } from './demo-project';

const ID = 'demo';

async function demonstrate(dir: string, env: Environment, model: ScriptedModel, sandbox: boolean): Promise<void> {
  console.log('The model in this demo is SCRIPTED. The server, the worker, the linter and git are real.\n');
  const cwd = createProject(path.join(dir, 'shop'));
  const marks = path.join(dir, 'marks');
  const runs = path.join(marks, 'runs');
  const jobFile = path.join(dir, 'job.json');
  fs.mkdirSync(marks);
  fs.writeFileSync(jobFile, JSON.stringify({ ...JOB, addDir: [marks], sandbox }));
  model.play(scriptFor(runs));
  const longhaul = (...args: string[]): Program => new Program(process.execPath, [LONGHAUL, ...args], { cwd, env });
  console.log(`$ ${JOB.items.survey}\n${lint(cwd).output}\n$ longhaul batch job.json`);
  const campaign = longhaul('batch', jobFile, '--batch-id', ID);
  for (const stream of [campaign.child.stderr, campaign.child.stdout]) stream?.pipe(process.stdout, { end: false });

  await until('the slow command', () => fs.existsSync(runs) || campaign.child.exitCode !== null);
  const { workerPid } = (await runningServices(env)) ?? {};
  if (workerPid === undefined) throw new Error('The services did not start.');
  process.kill(workerPid, 'SIGKILL');
  console.log(`\n*** kill -9 ${workerPid}: the worker is dead, in the middle of an agent's command ***\n`);
  if ((await campaign.ended).code !== 0) throw new Error('The campaign did not reach zero.');

  const count = fs.readFileSync(runs, 'utf8').split('\n').length - 1;
  console.log(
    `\nWorker ${(await runningServices(env))?.workerPid} finished the campaign. Runs of that command: ${count}.`,
  );
  if (count !== 1) throw new Error('The command should have run exactly once.');
  const clone = path.join(dir, 'clone');
  execFileSync('git', ['clone', '--quiet', '--branch', JOB.branch, cwd, clone]);
  const { output, isClean } = lint(clone);
  console.log(`In a fresh clone of the branch, the linter says: ${output}`);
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
  const TEMPORAL_CLI_PATH = await findTemporalCli(process.env, console.log);
  const sandbox = await workingPrograms(process.env, [], console.log).catch((error: unknown) =>
    console.log(`The sandbox does not work here, so the demo's own commands run without it: ${messageOf(error)}\n`),
  );
  const PATH = [process.env.PATH, sandbox && path.dirname(sandbox.program)].filter(Boolean).join(path.delimiter);
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-demo-')));
  const model = await ScriptedModel.start();
  const env = { ...sealedEnvironment(dir, model), TEMPORAL_CLI_PATH, PATH };
  const interrupted = new Promise((resolve) => process.once('SIGINT', resolve));
  try {
    await Promise.race([demonstrate(dir, env, model, Boolean(sandbox)), interrupted]);
  } finally {
    await down(env);
    fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }
}

main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  },
);
