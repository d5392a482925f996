<declaration id="D-1001">
  <importer>Müller &amp; Daughters</importer>
  <item value="1200.00">Violin strings</item>
  <item value="300.00" restricted="true">Rosewood</item>
</declaration>
