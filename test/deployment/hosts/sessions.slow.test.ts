import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { LonghaulClient } from '../../../src/client/client';
import { temporalTarget } from '../../../src/platform/configuration/temporal';
import { waiting } from '../../agent/governance/support';
import { bash, rounds, text } from '../../support/rig/script';
import { afterTest } from '../../support/scratch';
import { useCluster } from './cluster';

const cluster = useCluster();

/** Each worker runs in its machine's folder, so for each this path is another folder, as on real machines. */
const APP = '/proc/self/cwd/app';
const onLinux = process.platform === 'linux' ? describe : describe.skip;

onLinux('with two hosts', () => {
  test('a session goes to the host that has its workspace, and a third machine follows, steers and resumes it', async () => {
    const { rig, host, machine } = cluster({ LONGHAUL_ENCRYPTION_KEY: randomBytes(32).toString('hex') });
    const [a, b] = [await host('a'), await host('b', { 'app/file': '' })];
    const laptop = machine('laptop');
    const client = await LonghaulClient.connect(temporalTarget(rig.address, laptop.env), laptop.env);
    afterTest(() => client.close());
    const note = bash('echo "$MACHINE $AWS_SECRET_ACCESS_KEY$LONGHAUL_ENCRYPTION_KEY" >> ran');
    rig.model.play(rounds([text('Looking.'), note]));

    const sessions = await Promise.all([1, 2, 3].map((n) => client.start({ prompt: 'Work.', cwd: APP }, `far-${n}`)));
    for (const session of sessions) {
      const [call] = await waiting({ workflow: { query: () => session.status() } });
      expect(await session.approve(call)).toBe(true);
    }

    const attached = await laptop.longhaul('attach', 'far-1');
    expect(attached).toMatchObject({
      code: 0,
      stdout: 'Done.\n',
      stderr: expect.stringMatching(/Looking\..*Bash echo/s),
    });
    expect((await laptop.longhaul('show', 'far-1')).stdout).toMatch(/> Work\..*Looking\..*Done\./s);
    await Promise.all(sessions.map((session) => session.result()));

    fs.mkdirSync(a.path('app'));
    rig.model.play(rounds([], [note]));
    expect(await a.longhaul('run', 'More.', '--resume', 'far-1', '--allowedTools', 'Bash')).toMatchObject({ code: 0 });
    expect(b.lines('app/ran')).toEqual(['b ', 'b ', 'b ', 'b ']);
    expect(fs.readdirSync(b.path('home/sessions/far-1'))).not.toContain('transcript');

    const nowhere = await client.start({ prompt: 'Work.', cwd: '/proc/self/cwd/absent' });
    await expect(nowhere.result()).rejects.toThrow('No host has the folder /proc/self/cwd/absent (2 hosts answered');
  });
});
