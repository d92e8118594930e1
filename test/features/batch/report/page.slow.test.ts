import type { Page } from 'playwright-core';
import { reportPage } from '../../../../src/features/batch/report/page';
import { describeInBrowser, open } from './browser';
import { overnight, pageOf } from './overnight';

const morning = reportPage(overnight(400));

const counter = (page: Page) => page.getByRole('status').textContent();
const shown = (page: Page) => page.locator('.item:not([hidden]) .name').allTextContents();

describeInBrowser('the report, in a browser', () => {
  test('the top says how it went and what needs someone, and the keyboard alone leads on to the details', async () => {
    const { page, requests, complaints } = await open(morning);
    expect(await page.locator('h1').innerText()).toBe('Not done: 356 of 400 items succeeded');
    expect(await page.locator('.cost').innerText()).toBe('$71.01 spent, $0.18 an item');
    expect((await page.locator('.size').allTextContents()).join(', ')).toBe(
      '16 failed, 8 failed, 4 conflict, 3 failed, 1 failed, 8 unchanged, 4 skipped',
    );
    expect(await page.locator('.group').nth(1).innerText()).toMatch(/8 already failing\s+Error: Cannot find module/);
    const [merged, failed] = await Promise.all(
      ['.bar .merged', '.bar .failed'].map((part) => page.locator(part).boundingBox()),
    );
    expect(merged!.width / failed!.width).toBeCloseTo(356 / 28, 0);

    for (const key of ['Tab', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await page.getByText('16 of 400 items').waitFor();
    for (const key of ['Tab', 'Tab']) await page.keyboard.press(key);
    const item = page.locator('.item').first();
    expect(await item.locator('.detail').isVisible()).toBe(false);
    await page.keyboard.press('Enter');
    expect(await item.innerText()).toMatch(
      /refs\/longhaul\/no-var\/90.*\n✓ loads its settings\nTypeError.*I replaced.*\+let retries/s,
    );
    const colours = `[...document.querySelectorAll('[open] .diff span')].map((run) => getComputedStyle(run).backgroundColor)`;
    expect(await page.evaluate(`new Set(${colours}).size`)).toBe(3);
    expect([...requests, ...complaints]).toEqual([]);
  });

  test('filters narrow the list together until they are cleared, or a group is chosen', async () => {
    const { page } = await open(morning);
    await page.getByRole('radio', { name: 'failed' }).check();
    expect(await counter(page)).toBe('28 of 400 items');
    await page.getByRole('searchbox').fill("ACCESS 'pool'");
    expect(await shown(page)).toEqual(['packages/uploads-schema-v5']);
    expect(await page.locator('.item:visible').count()).toBe(1);
    expect(await page.getByText('No item matches').isVisible()).toBe(false);
    await page.getByRole('combobox').selectOption({ index: 1 });
    expect(await counter(page)).toBe('0 of 400 items');
    await page.getByRole('button', { name: 'Clear the filters' }).click();
    await page.getByText('No item matches').waitFor({ state: 'hidden' });
    expect(await shown(page)).toHaveLength(400);

    await page.getByRole('radio', { name: 'merged' }).check();
    await page.getByRole('link', { name: 'which is protected' }).click();
    await page.getByText('3 of 400 items').waitFor();
    expect(await shown(page)).toEqual(['client-v2', 'worker-v3', 'store-v4'].map((name) => `packages/uploads-${name}`));
  });

  test('the filters and the open item survive a reload, and a link to an item opens it', async () => {
    const { page } = await open(morning);
    await page.getByRole('radio', { name: 'failed' }).check();
    await page.getByRole('searchbox').fill("access 'pool'");
    await page.locator('.item:visible summary').click();
    await page.reload();
    expect(await shown(page)).toEqual(['packages/uploads-schema-v5']);
    expect(await page.locator('[open] .name').allTextContents()).toEqual(['packages/uploads-schema-v5']);

    const link = page.url().replace(/#.*/, '#item=packages/gateway-schema-v4');
    await page.goto('about:blank');
    await page.goto(link);
    expect(await counter(page)).toBe('400 items');
    expect(await page.locator('[open] .name').allTextContents()).toEqual(['packages/gateway-schema-v4']);
    expect((await page.locator('[open]').boundingBox())!.y).toBeLessThan(200);
  });

  test('hostile text in every field stays text, even with the policy turned off', async () => {
    const text = `"'></title></pre></option></select></script><img src=x.png onerror="ran=1"><script>ran=1</script>&lt;<!--`;
    const link = `http://localhost/${text}`;
    const item = { item: text, reason: text, answer: text, diff: text, log: text, ref: text, link };
    const batch = { batchId: text, prompt: text, cwd: text, branch: text, problem: text, gathered: text, link };
    const more = {
      repo: text,
      check: text,
      label: text,
      cut: { files: [text], more: 0 },
      earlier: [{ ...item, label: text, status: 'failed' }],
    };
    const sections = {
      workflow: { kind: 'open', status: { why: text, pendingApprovals: [{ summary: text }] } },
      campaign: {
        survey: text,
        left: text,
        remaining: 1,
        overTime: [],
        rounds: [{ label: text, findings: 1, items: 1, merged: 0, costUsd: 1 }],
      },
      spending: { byModel: [{ model: text, requests: 1, costUsd: 1 }], overTime: [] },
      playbook: { kept: text, lessons: [text], guidance: [text] },
      pullRequests: [{ url: link, title: text, items: [text], state: 'open', reason: text, repo: text }],
      repos: [{ repo: text, state: 'failed', problem: text, branch: text, costUsd: 1 }],
    };
    const html = pageOf([{ ...item, ...more }], { ...batch, ...sections });
    const { page, requests, complaints } = await open(html, { bypassCSP: true });
    await page.locator('.item summary').click();
    await page.getByRole('searchbox').fill(text);
    expect(await counter(page)).toBe('1 of 1 item');
    expect((await page.locator('main').innerText()).split(text).length - 1).toBeGreaterThanOrEqual(40);
    expect(await page.title()).toContain(text);
    expect(await page.locator('img, [onerror], main script').count()).toBe(0);
    expect(await page.evaluate('typeof ran')).toBe('undefined');
    expect([...requests, ...complaints]).toEqual([]);
  });

  test('the policy stops a script or an image that got into the page', async () => {
    const { page, complaints } = await open(
      pageOf([]).replace('<main>', '<script>ran=1</script><img src=x.png><main>'),
    );
    expect(await page.evaluate('typeof ran')).toBe('undefined');
    expect(complaints.join('\n')).toMatch(/x\.png.*Content Security Policy/);
  });

  test('with scripts off there are no dead filters, a group leads to its first item, and items unfold', async () => {
    const { page } = await open(morning, { javaScriptEnabled: false });
    expect(await page.locator('form').isVisible()).toBe(false);
    await page.getByRole('link', { name: 'which is protected' }).click();
    await page.locator('.item:has(:target) summary').click();
    expect(await page.locator('.item:has(:target)').innerText()).toMatch(/uploads-client-v2.*\+let retries/s);
  });

  test('nothing sticks out of a phone, however long', async () => {
    const long = 'x'.repeat(500);
    const item = { item: long, reason: long, diff: long, log: long, ref: long };
    const { page } = await open(pageOf([item], { batchId: long, cwd: long }), {
      viewport: { width: 320, height: 640 },
    });
    await page.locator('.item summary').click();
    const edges = `[...document.querySelectorAll('main *')].map((part) => part.getBoundingClientRect().right)`;
    expect(await page.evaluate(`Math.max(...${edges})`)).toBeLessThanOrEqual(320);
  });

  test('one of 10,000 items can be found and unfolded', async () => {
    const { page } = await open(reportPage(overnight(10_000)));
    await page.locator('[type=search]').fill('refs/longhaul/no-var/9996');
    expect(await page.locator('[role=status]').textContent()).toBe('1 of 10,000 items');
    const item = page.locator('.item:not([hidden])');
    await item.locator('summary').click();
    expect(await item.innerText()).toContain('before initialization');
  });
});
