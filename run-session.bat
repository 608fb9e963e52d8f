@echo off
rem On Windows, double-click this file to start a session.
call "%~dp0make.bat" session %*
if "%errorlevel%"=="0" exit /b 0
rem Keep the window open, so that the message can be read.
pause
exit /b 1
