import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { findTemporalCli } from '../../../src/cli/services/temporal-cli';
import type { Environment } from '../../../src/core/environment';
import { afterTest, scratch } from '../../support/scratch';

const CACHED = 'state/cache/temporal';

const PACKAGE_MANAGER = `
  echo "$*" >> "$HOME/installs"
  while [ "$1" != --prefix ]; do shift; done
  mkdir -p "$2/bin" && cp "$HOME/release/temporal" "$2/bin"`;

/** A machine whose PATH has only `programs` and the few tools that they need, and a download site on loopback. */
async function machine(programs: Record<string, string> = {}) {
  const folder = scratch();
  for (const [name, script] of Object.entries({ 'release/temporal': 'echo released', ...programs })) {
    folder.write(name, `#!/bin/sh\n${script}\n`);
    fs.chmodSync(folder.path(name), 0o755);
  }
  fs.mkdirSync(folder.path('bin'), { recursive: true });
  for (const tool of ['tar', 'gzip', 'mkdir', 'cp']) {
    const real = ['/usr/bin', '/bin'].map((bin) => `${bin}/${tool}`).find((file) => fs.existsSync(file))!;
    fs.symlinkSync(real, folder.path(`bin/${tool}`));
  }

  const archive = execFileSync('tar', ['-czf', '-', '-C', folder.path('release'), 'temporal']);
  const site = { requests: [] as string[], status: 200, body: archive };
  const server = http.createServer((request, response) => {
    site.requests.push(request.url!);
    response.writeHead(site.status, { connection: 'close' }).end(site.body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/release`;
  const digest = createHash('sha256').update(archive).digest('hex');
  const platforms = ['linux_amd64', 'linux_arm64', 'darwin_amd64', 'darwin_arm64'];
  const digests = Object.fromEntries(platforms.map((platform) => [platform, digest]));

  const env = { HOME: folder.dir, LONGHAUL_HOME: folder.path('state'), PATH: folder.path('bin') };
  const find = (overrides: Environment = {}) => findTemporalCli({ ...env, ...overrides }, () => {}, { url, digests });
  return { folder, site, archive, find };
}

test('TEMPORAL_CLI_PATH comes before PATH, and PATH before the cache', async () => {
  const { folder, find } = await machine({ chosen: '', 'bin/temporal': '', [CACHED]: '' });

  expect(await find({ TEMPORAL_CLI_PATH: folder.path('chosen') })).toBe(folder.path('chosen'));
  expect(await find()).toBe(folder.path('bin/temporal'));
  expect(await find({ PATH: '' })).toBe(folder.path(CACHED));
});

test.each(['missing', 'bin'])('a TEMPORAL_CLI_PATH that is no program (%s) is an error, not skipped', async (name) => {
  const { folder, find } = await machine({ 'bin/temporal': '' });

  await expect(find({ TEMPORAL_CLI_PATH: folder.path(name) })).rejects.toThrow(
    `TEMPORAL_CLI_PATH names ${folder.path(name)}`,
  );
});

test.each(['micromamba', 'conda'])('two callers at once install with %s once, from conda-forge alone', async (name) => {
  const { folder, site, find } = await machine({ [`bin/${name}`]: PACKAGE_MANAGER });

  expect(await Promise.all([find(), find()])).toEqual([folder.path(CACHED), folder.path(CACHED)]);

  expect(folder.lines('installs')).toEqual([
    expect.stringMatching(/--override-channels --channel conda-forge temporalio-cli=[\d.]+$/),
  ]);
  expect(folder.read(CACHED)).toContain('released');
  expect(site.requests).toEqual([]);
});

test('the download for this platform is used when conda-forge fails', async () => {
  const { folder, site, find } = await machine({ 'bin/micromamba': 'exit 1' });

  expect(await find()).toBe(folder.path(CACHED));

  expect(folder.read(CACHED)).toContain('released');
  expect(site.requests).toEqual([
    expect.stringMatching(/^\/release\/temporal_cli_[\d.]+_(linux|darwin)_(amd64|arm64)\.tar\.gz$/),
  ]);
});

test('a download that is cut short leaves no cache, and the next try clears what an interrupted one left', async () => {
  const { folder, site, archive, find } = await machine();
  site.body = archive.subarray(0, 60);
  await expect(find()).rejects.toThrow('could not get it');
  expect(folder.exists(CACHED)).toBe(false);

  folder.write(`${CACHED}.staging/try-1/temporal`, 'half a program');
  site.body = archive;

  expect(await find()).toBe(folder.path(CACHED));
  expect(folder.exists(`${CACHED}.staging`)).toBe(false);
});

test("a download that is not the release's is never run", async () => {
  const { folder, site, find } = await machine();
  folder.write('release/temporal', `#!/bin/sh\n: > '${folder.path('ran')}'\n`);
  site.body = execFileSync('tar', ['-czf', '-', '-C', folder.path('release'), 'temporal']);

  await expect(find()).rejects.toThrow("which is not the release's");
  expect([folder.exists(CACHED), folder.exists('ran')]).toEqual([false, false]);
});

test('a program that does not run stays out of the cache', async () => {
  const { folder, find } = await machine({ 'release/temporal': 'exit 126' });

  await expect(find()).rejects.toThrow('--version');
  expect(folder.exists(CACHED)).toBe(false);
});

test('when every route fails, the error says why each did and how to install the CLI', async () => {
  const { site, find } = await machine({ 'bin/micromamba': 'echo the channel is offline >&2; exit 1' });
  site.status = 503;

  await expect(find()).rejects.toMatchObject({
    name: 'UserError',
    message: expect.stringMatching(/the channel is offline.*no `conda` on PATH.*HTTP 503.*brew install temporal/s),
  });
});
