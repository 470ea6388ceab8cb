export * from '../store/notice.js';
