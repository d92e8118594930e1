// Records what this release leaves behind, for test/upgrades to hold every later release to. See docs/contributing/releasing.md.
import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { messageOf, UserError } from '../../src/core/errors';
import { Rig } from '../../test/support/rig/rig';
import { historiesAsText, runsFrom } from './histories';
import { homeAsText } from './home';
import { assertMayRecord, releasesIn } from './releases';
import { type Scenario, ScenarioContext } from './scenario';
import { BATCHES } from './scenarios/batches';
import { CAMPAIGNS } from './scenarios/campaigns';
import { CHILDREN } from './scenarios/children';
import { DELIVERY } from './scenarios/delivery';
import { FINISHING } from './scenarios/finishing';
import { livedIn } from './scenarios/lived-in';
import { ENDINGS, LOOP } from './scenarios/loop';
import { REPOS } from './scenarios/repos';
import { STEERING } from './scenarios/steering';
import { scrubbed } from './scrub';

const ROOT = path.join(__dirname, '../../..');
const SCENARIO_LIMIT_MS = 90_000;

async function record(rig: Rig): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  async function play(name: string, scenario: Scenario): Promise<ScenarioContext> {
    console.error(name);
    const context = new ScenarioContext(rig, name);
    const overdue = new Promise<never>((_, reject) => {
      setTimeout(() => reject(new Error(`The scenario ${name} did not end.`)), SCENARIO_LIMIT_MS).unref();
    });
    await Promise.race([scenario(context), overdue]);
    if (rig.model.objections.length > 0) throw new Error(`The API refused: ${rig.model.objections.join('; ')}`);
    files.set(`histories/${name}.json`, historiesAsText(await runsFrom(rig.temporal, context.roots)));
    return context;
  }

  // First, so that the home holds nothing else.
  const { roots } = await play('lived-in', livedIn);
  files.set('home.json', await homeAsText(rig));
  await Promise.allSettled(roots.map(({ workflowId }) => rig.temporal.workflow.getHandle(workflowId).terminate()));

  for (const [name, scenario] of Object.entries({
    ...LOOP,
    ...ENDINGS,
    ...STEERING,
    ...FINISHING,
    ...CHILDREN,
    ...BATCHES,
    ...CAMPAIGNS,
    ...DELIVERY,
    ...REPOS,
  }))
    await play(name, scenario);
  return new Map([...files].map(([name, text]) => [name, scrubbed(name, text, rig.dir)]));
}

async function main(): Promise<void> {
  const { replace = false } = parseArgs({ options: { replace: { type: 'boolean' } } }).values;
  const { version } = JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'), 'utf8')) as { version: string };
  const folder = path.join(releasesIn(ROOT), version);
  assertMayRecord(ROOT, version, replace);

  const rig = await Rig.start();
  const files = await record(rig).finally(() => rig.dismantle());
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(path.join(folder, 'histories'), { recursive: true });
  for (const [name, text] of files) fs.writeFileSync(path.join(folder, name), text);
  console.log(`Recorded ${path.relative(ROOT, folder)}.`);
}

main().then(
  () => process.exit(),
  (error: unknown) => {
    console.error(error instanceof UserError ? messageOf(error) : error);
    process.exit(1);
  },
);
