export { meaningOf } from './model';
