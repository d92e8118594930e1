import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { describeInBrowser, newProfile } from '../../features/batch/report/browser';
import { call, rounds, text } from '../../support/rig/script';
import { afterTest, until } from '../../support/scratch';
import { installationWithModel } from './installation';
import { linkIn } from './visitors';

const SLOW = { timeout: 60_000 };

/** A session that waits for an approval, and the link that `run` printed for it. */
async function waitingSession(hasNamespaces: boolean) {
  const installed = await installationWithModel({ hasNamespaces });
  const { cli, temporal, model, cwd } = installed;
  model.play(rounds([call('Write', { file_path: `${cwd}/made`, content: 'PROPOSED-LINE' })], [text('Done.')]));
  const { stderr } = await cli(['run', 'PRIVATE-TASK', '--session-id', 'mine', '--detach', '--no-sandbox']);
  const status = async () => (await temporal('workflow', 'query', '-w', 'mine', '--type', 'status')).stdout;
  const toolUseId = await until('an approval', async () => /toolu_\w+/.exec(await status())?.[0]);
  return { ...installed, ...(await installed.state()), link: linkIn(stderr), toolUseId };
}

describeInBrowser('in a browser', () => {
  test.each([true, false])(
    'the printed link shows a session and answers it (namespaces: %s)',
    async (hasNamespaces) => {
      const { link, toolUseId, folder } = await waitingSession(hasNamespaces);
      const page = await (await newProfile()).newPage();
      page.setDefaultTimeout(SLOW.timeout);
      const bare = link.replace(/\?.*/, '');

      expect((await page.goto(bare))?.status()).toBe(403);
      expect(await page.innerText('body')).toContain('Run longhaul up');
      await page.goto(link);
      await page.getByText('PRIVATE-TASK').first().waitFor();
      expect(page.url()).not.toContain('token');

      await page.goto(`${bare}/${/mine\/([\w-]+)/.exec(page.url())![1]}/user-metadata`);
      await until('the panel', async () => {
        const texts = await Promise.all(page.frames().map((frame) => frame.innerText('body').catch(() => '')));
        return texts.join().includes('+PROPOSED-LINE');
      });

      await page.getByRole('button', { name: 'More Actions' }).click();
      await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
      const dialog = page.getByRole('dialog');
      await dialog.getByRole('button', { name: 'Select a signal' }).click();
      await dialog.getByText('decide', { exact: true }).click();
      await dialog.locator('.cm-content').fill(JSON.stringify({ toolUseId, decision: 'allow' }));
      await dialog.getByRole('button', { name: 'Submit' }).click();
      await until('the approved call', () => folder.exists('project/made'));
    },
  );

  test('with the owner signed in, a page of another origin can link to a session, but start and read nothing', async () => {
    const { link, uiUrl, address, cwd, temporal } = await waitingSession(true);
    const profile = await newProfile();
    const own = await profile.newPage();
    await own.goto(link);
    const bare = link.replace(/\?.*/, '');
    const site = http.createServer((_, response) =>
      response
        .writeHead(200, { 'content-type': 'text/html' })
        .end(`<a href="${bare}">Open</a><iframe src="${bare}"></iframe>`),
    );
    await once(site.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => site.close().closeAllConnections());
    const input = [{ prompt: 'Theirs.', cwd }];
    const body = JSON.stringify({ workflowType: { name: 'agentSession' }, taskQueue: { name: 'longhaul' }, input });
    const urls = [uiUrl, `http://${address}`].map((base) => `${base}/api/v1/namespaces/default/workflows`);

    for (const host of ['127.0.0.1', 'site.test']) {
      const page = await profile.newPage();
      const statuses: number[] = [];
      page.on('response', (response) => response.url().startsWith(uiUrl) && statuses.push(response.status()));
      await page.goto(`http://${host}:${(site.address() as AddressInfo).port}/`);
      const read = await page.evaluate(
        ([targets, json]) =>
          Promise.all(
            targets.map(async (url) => {
              await fetch(`${url}/theirs`, {
                method: 'POST',
                mode: 'no-cors',
                credentials: 'include',
                body: json,
              }).catch(() => {});
              return fetch(url, { credentials: 'include' }).then(
                (response) => response.text(),
                () => 'nothing',
              );
            }),
          ),
        [urls, body] as const,
      );
      expect(read).toEqual(['nothing', 'nothing']);
      expect(new Set(statuses)).toEqual(new Set([403]));

      await page.click('a');
      await page.getByText('PRIVATE-TASK').first().waitFor(SLOW);
      await page.close();
    }
    expect((await own.goto(link.replace('127.0.0.1', 'site.test')))?.status()).toBe(403);
    expect((await temporal('workflow', 'describe', '-w', 'theirs')).stderr).toContain('not found');
  });
});
