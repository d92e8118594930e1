import fs from 'node:fs';
import path from 'node:path';
import { agent, cast, failed, ok, requestsOf, resultsOf } from '../../agent/subagents/cast';
import { call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { serve, toolsOf } from './support';

const runtime = useRuntime();

const ask = (subagent_type: string, prompt: string) => agent(prompt, { subagent_type });

test('the example assistant learns where the user lives, and plans an outing there', async () => {
  const { rig } = runtime;
  const folder = scratch();
  fs.cpSync(path.join(__dirname, '../../../docs/examples/assistant'), folder.dir, { recursive: true });
  const GEOCODING_URL = await serve(({ url }, response) => {
    const name = new URL(url, 'http://localhost').searchParams.get('name');
    response.end(JSON.stringify({ results: [{ name, country: 'Norway', latitude: 60.4, longitude: 5.3 }] }));
  });
  rig.configure({ toolModules: [folder.path('geocode.mjs')] });
  await rig.replaceWorker({ GEOCODING_URL });
  const run = (prompt: string) =>
    rig.longhaul(['run', '--trust', '--agent', 'host', prompt], { cwd: folder.dir }).ended;
  rig.model.play(
    cast({
      'I live in Bergen, and I like hills': rounds([ask('profile', 'Record')]),
      Record: rounds([call('MemoryWrite', { file: 'user/profile.yaml', content: 'town: Bergen\nlikes: hills\n' })]),
      '/plan-outing Saturday': rounds(
        [ask('profile', 'Recall'), ask('general-purpose', 'Anything')],
        [ask('weather', 'Forecast')],
        [ask('notes', 'Save')],
      ),
      Recall: rounds([call('MemoryRead', { file: 'user/profile.yaml' })]),
      Forecast: rounds([call('Geocode', { place: 'Bergen' })]),
      Save: rounds(
        [call('MemoryWrite', { file: 'notes/saturday.md', content: 'Walk up Ulriken.' })],
        [call('MemoryRead', { file: 'notes/saturday.md' })],
      ),
    }),
  );

  expect(await run('I live in Bergen, and I like hills')).toMatchObject({ code: 0 });
  expect(await run('/plan-outing Saturday')).toMatchObject({ code: 0 });

  const [host] = requestsOf(rig.model, '/plan-outing Saturday');
  expect(toolsOf(host)).toEqual(['Agent', 'Skill']);
  expect(host.shown).toContain('the forecast there on Saturday');
  expect(resultsOf(rig.model, '/plan-outing Saturday')[1]).toEqual(failed('not among your tools'));
  expect(resultsOf(rig.model, 'Recall')).toEqual([ok('town: Bergen')]);
  expect(toolsOf(requestsOf(rig.model, 'Forecast')[0])).toEqual(['Geocode', 'WebFetch']);
  expect(resultsOf(rig.model, 'Forecast')).toEqual([ok('Bergen, Norway: latitude 60.4')]);
  expect(resultsOf(rig.model, 'Save')[1]).toEqual(ok('Walk up Ulriken.'));
});
