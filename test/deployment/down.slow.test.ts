import { installation } from '../cli/services/installation';
import { Program } from '../support/rig/program';
import { text, wait } from '../support/rig/script';
import { SCRIPTED_KEY, ScriptedModel } from '../support/rig/scripted-model';
import { latch } from '../support/runtime';
import { afterTest, until } from '../support/scratch';

test('`down` waits for the answer in flight, which is not asked for again after the next start', async () => {
  const model = await ScriptedModel.start();
  afterTest(() => model.close());
  const answer = latch();
  model.play(() => [wait(() => answer.opened), text('Done.')]);
  const { folder, env: own } = installation();
  const env = { ...own, PATH: process.env.PATH, ANTHROPIC_API_KEY: SCRIPTED_KEY, ANTHROPIC_BASE_URL: model.url };
  const longhaul = (...args: string[]) =>
    new Program(process.execPath, [folder.path('dist/scripts/longhaul.js'), ...args], {
      cwd: folder.path('project'),
      env,
    });
  await longhaul('run', 'Go.', '--detach', '--session-id', 'kept').ended;
  await until('the request', () => model.requests.length > 0);

  const down = longhaul('down');
  await until('the notice', () => down.output.stderr.includes('Waiting for the worker'));
  answer.open();

  expect(await down.ended).toMatchObject({ code: 0 });
  expect(await longhaul('attach', 'kept').ended).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(model.requests).toHaveLength(1);
});
