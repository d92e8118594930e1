const DOLLARS = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

export function dollars(usd: number): string {
  return usd > 0 && usd < 0.005 ? '<$0.01' : DOLLARS.format(usd);
}

export function figure(count: number): string {
  return count.toLocaleString('en-US');
}
