import { execFileSync } from 'node:child_process';
import { hostname, tmpdir } from 'node:os';
import { assertMayRecord } from '../../scripts/record/releases';
import { scrubbed } from '../../scripts/record/scrub';
import { scratch } from '../support/scratch';
import { recorded, scenariosOf, VERSIONS } from './releases';

test('a set is replaced only when that is asked for, and never once its version is tagged', () => {
  const { dir } = scratch({ 'test/upgrades/releases/1.0.0/home.json': '[]' });
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=User', '-c', 'user.email=user@example.com', ...args], {
      cwd: dir,
      env: { PATH: process.env.PATH },
    });
  git('init', '--quiet');
  git('commit', '--allow-empty', '-m', 'Begin');

  expect(() => assertMayRecord(dir, '1.0.0', false)).toThrow('add --replace');
  expect(() => assertMayRecord(dir, '1.0.0', true)).not.toThrow();
  git('tag', 'v1.0.0');
  expect(() => assertMayRecord(dir, '1.0.0', true)).toThrow('1.0.0 has been released');
  expect(() => assertMayRecord(dir, '1.1.0', false)).not.toThrow();
});

test('a recording loses its folder, host and pids, and fails if it names another folder of the machine', () => {
  const { dir } = scratch();
  const text = JSON.stringify({ cwd: `${dir}/a`, by: `12@${hostname()}`, text: JSON.stringify({ pid: 12 }) });

  expect(scrubbed('file', text, dir)).not.toMatch(/\b12\b|longhaul-test/);
  expect(() => scrubbed('file', `${tmpdir()}/other`, dir)).toThrow('file would show');
});

test.each(VERSIONS)('the set of %s names no machine', (version) => {
  const names = ['home.json', ...scenariosOf(version).map((scenario) => `histories/${scenario}`)];
  const trace = /.{0,40}(\/(tmp|home|Users|root|var|opt)\/|\b\d+@[a-z]).{0,40}/;

  expect(names.flatMap((name) => trace.exec(recorded(version, name))?.[0] ?? [])).toEqual([]);
});
