// Takes the README's picture of the demo's report: `node dist/scripts/demo-picture.js [PATH_OF_CHROMIUM]`, after a build.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import sharp from 'sharp';

const PICTURE = path.join(__dirname, '../../docs/images/report.png');
const VIEWPORT = { width: 1000, height: 595 };
/** Sharp on a dense screen. */
const SCALE = 1.5;
const COLOURS = 64;

function runDemo(): string {
  const output = execFileSync(process.execPath, [path.join(__dirname, 'demo.js')], { encoding: 'utf8' });
  const [, report] = /^The report: (\/.*)$/m.exec(output) ?? [];
  if (!report) throw new Error(`The demo named no report:\n${output}`);
  return report;
}

async function photograph(report: string, executablePath: string): Promise<Buffer> {
  await using browser = await chromium.launch({ executablePath, args: ['--disable-background-networking'] });
  const page = await browser.newPage({ viewport: VIEWPORT, deviceScaleFactor: SCALE, offline: true });
  await page.goto(pathToFileURL(report).href);
  return await page.screenshot();
}

async function main(executablePath = '/usr/bin/chromium'): Promise<void> {
  const report = runDemo();
  const screenshot = await photograph(report, executablePath);
  fs.rmSync(path.dirname(report), { recursive: true });
  const { size } = await sharp(screenshot).png({ palette: true, colours: COLOURS, dither: 0 }).toFile(PICTURE);
  console.log(`${PICTURE}: ${size} bytes`);
}

void main(process.argv[2]);
